"""On the PYTHONPATH of the processes that the launcher starts, so it has nothing but `sitecustomize`."""
