"""The model file, and what the files of earlier formats need."""
