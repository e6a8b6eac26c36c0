"""The worker: claims jobs over REST and runs their trials."""
