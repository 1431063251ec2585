"""Jobs on blocks of signals. Data in memory are one block, and Dask runs those of lazy data."""
