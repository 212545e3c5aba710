"""The build's steps as the graph calls them.

A step for one worker takes the whole Progress, changes it, and hands out the tasks of the next step. A step for all
workers takes a task's item and its Context, and gives further tasks, its part of the Progress, and counts.
"""
