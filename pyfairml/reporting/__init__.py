"""Tables, plots and reports of a trained model."""
