"""What users show: summaries, plots and the HTML report."""
