"""Readers and writers of users' files, among which `formats` chooses."""
