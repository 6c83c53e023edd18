"""The compiled kernels: csrc/FOLDER/NAME.pyx becomes ptql._kernels.FOLDER.NAME."""
