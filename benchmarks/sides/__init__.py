"""The two services of `versus_mlflow`. A method of the same name does the same work on each."""
