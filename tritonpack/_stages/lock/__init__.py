"""The only stage that discovers anything: `manifests.py` pins the inputs, `file_lists.py` what is inside wheels."""
