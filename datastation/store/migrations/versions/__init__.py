"""One module a revision, named r0001_subject.py and so on."""
