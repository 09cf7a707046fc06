"""What every layer uses: the registry of stored classes, checks of options, threads and linear
algebra."""
