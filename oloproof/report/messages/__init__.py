"""The phrases and sentences that all output formats share.

A parameter called `escape` makes users' text safe for the target format.
"""
