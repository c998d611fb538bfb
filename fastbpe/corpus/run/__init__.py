"""Running a job: plan divides it into units, runners and unit do them, workspace records the progress."""
