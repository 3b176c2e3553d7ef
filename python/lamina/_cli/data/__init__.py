"""Finding the training images and the held-out ones in what `--data` names."""
