"""From planned programs to the files of an output folder."""
