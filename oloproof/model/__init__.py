"""The types that every stage shares. Loads no Polars."""
