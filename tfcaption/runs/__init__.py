"""Run directories: storage, migrations, presets and comparison."""
