"""`triage doctor`: checks a machine and the job's Python before the job."""
