"""Recognise places and landmarks in pictures. docs/landmarks.md is the manual."""
