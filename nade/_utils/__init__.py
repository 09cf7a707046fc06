"""What every layer uses: the model file, checks of options, threads and linear algebra."""
