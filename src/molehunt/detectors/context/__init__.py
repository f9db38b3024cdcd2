"""The resource-context detector: do the resources that a user touches belong to their work?"""
