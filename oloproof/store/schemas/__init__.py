"""Everything that is stored or hashed, as private, versioned structs. Their field names are the stored formats."""
