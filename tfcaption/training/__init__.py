"""The training pipeline, its loop, batches and losses."""
