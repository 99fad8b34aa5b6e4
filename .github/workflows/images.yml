# Needs the repository variables AWS_REGION, AWS_PUSH_ROLE and ECR_REPOSITORY, from the outputs of `make stack`.
name: Images

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

jobs:
  push:
    if: vars.AWS_PUSH_ROLE != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      matrix:
        kind: [cpu, gpu]
    env:
      KIND: ${{ matrix.kind }}
      IMAGE: ${{ vars.ECR_REPOSITORY }}:${{ matrix.kind }}
    steps:
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ vars.AWS_REGION }}
          role-to-assume: ${{ vars.AWS_PUSH_ROLE }}
      - uses: aws-actions/amazon-ecr-login@v2
      - run: |
          docker build --file "docker/$KIND.Dockerfile" --tag "$IMAGE" .
          docker push "$IMAGE"
