"""Tasks, and the readers, generators and downloads behind them."""
