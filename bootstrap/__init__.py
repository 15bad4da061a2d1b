"""The Makefile's steps of set-up. Those that come before the install run on Python 3.8 too."""
