"""A spot cluster on EC2: its CloudFormation stack, its config for Ray's launcher, and the commands that use them."""
