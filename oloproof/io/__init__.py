"""File formats. Each reader turns the bytes of one format into a LazyFrame of cells with line numbers."""
