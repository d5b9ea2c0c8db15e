"""Tables, summaries, plots and the report. They format numbers and compute none."""
