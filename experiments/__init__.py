"""A study of each paper's claims. `docs/experiments.md` has the commands and the verdict rule."""
