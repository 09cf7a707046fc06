"""Users' tables as they come: arrays, data frames and records, their dtypes and their values."""
