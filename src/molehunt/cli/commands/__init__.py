"""One module for each command. None imports a large library before it runs, so that --help is quick."""
