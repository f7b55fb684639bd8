"""AutoAdapt, and the pieces that it is made of."""
