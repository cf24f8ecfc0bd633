"""The job that groups copies."""
