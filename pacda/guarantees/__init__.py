"""Certificates, the rows that they may use, and selection by a bound."""
