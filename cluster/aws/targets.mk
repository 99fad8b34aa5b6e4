# STACK names the CloudFormation stack and the Ray cluster. The region and the credentials are those of your AWS profile.
STACK ?= detente
AWS := $(BIN)/python -m detente.cli.aws --stack $(STACK)

.PHONY: stack images cluster-up submit dashboard cluster-down

stack cluster-up: setup
	@$(AWS) $@ $(value ARGS)

images dashboard cluster-down: setup
	@$(AWS) $@

submit: setup
	@$(AWS) submit -- $(value ARGS)
