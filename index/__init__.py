"""The library: images in, signatures stored, hits out. It never imports Dask."""
