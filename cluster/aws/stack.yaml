AWSTemplateFormatVersion: "2010-09-09"
Description: What a Detente cluster needs. Ray's launcher starts the instances, and tags them with this stack's name.

Parameters:
  VpcId:
    Type: AWS::EC2::VPC::Id
    Description: Its subnets must give instances public addresses, as those of a default VPC do.
  SshCidr:
    Type: String
    AllowedPattern: ^(\d{1,3}\.){3}\d{1,3}/\d{1,2}$
    Description: The addresses that may reach SSH, the only open port.
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
    Description: Names an Ubuntu AMI with Docker, the AWS CLI, NVIDIA's driver and its container toolkit.
  GitHubRepository:
    Type: String
    Default: ""
    AllowedPattern: ^([\w-]+/[\w.-]+|[\w-]+@\d+/[\w.-]+@\d+)?$ # a wildcard would let other repositories in
    Description: >-
      OWNER/NAME or OWNER@ID/NAME@ID, whose main branch may then push images. The account needs GitHub's OIDC provider.

Conditions:
  HasRepository: !Not [!Equals [!Ref GitHubRepository, ""]]

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        { BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true }
      LifecycleConfiguration:
        Rules:
          - { Status: Enabled, AbortIncompleteMultipartUpload: { DaysAfterInitiation: 2 } }

  Registry:
    Type: AWS::ECR::Repository
    Properties:
      RepositoryName: !Ref AWS::StackName
      EmptyOnDelete: true
      ImageScanningConfiguration: { ScanOnPush: true }
      LifecyclePolicy:
        LifecyclePolicyText: >-
          {"rules": [{"rulePriority": 1, "action": {"type": "expire"},
          "selection": {"tagStatus": "untagged", "countType": "sinceImagePushed", "countUnit": "days", "countNumber": 7}}]}

  LogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30

  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH from outside, and everything among the nodes
      VpcId: !Ref VpcId
      SecurityGroupIngress:
        - { IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshCidr }

  AmongNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt SecurityGroup.GroupId
      SourceSecurityGroupId: !GetAtt SecurityGroup.GroupId
      IpProtocol: "-1"

  NodePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Pull the image, send logs, and read agents
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "ecr:GetAuthorizationToken", Resource: "*" }
          - Effect: Allow
            Action: ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
            Resource: !GetAtt Registry.Arn
          - Effect: Allow
            Action: ["logs:CreateLogStream", "logs:DescribeLogStreams", "logs:PutLogEvents"]
            Resource: !GetAtt LogGroup.Arn
          - { Effect: Allow, Action: "s3:ListBucket", Resource: !GetAtt Bucket.Arn }
          - { Effect: Allow, Action: "s3:GetObject", Resource: !Sub "${Bucket.Arn}/*" }

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: ec2.amazonaws.com } }
      ManagedPolicyArns: [!Ref NodePolicy]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: ec2.amazonaws.com } }
      ManagedPolicyArns: [!Ref NodePolicy]
      Policies:
        - PolicyName: write-runs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                Resource: !Sub "${Bucket.Arn}/*"
        - PolicyName: scale-this-cluster
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: ["ec2:DescribeInstances", "ec2:DescribeInstanceTypes"], Resource: "*" }
              - Effect: Allow
                Action: "ec2:RunInstances"
                Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
                Condition: { StringEquals: { "aws:RequestTag/ray-cluster-name": !Ref "AWS::StackName" } }
              - Effect: Allow
                Action: "ec2:RunInstances"
                Resource:
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}::image/*" # a running cluster may have an older one
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${SecurityGroup.GroupId}"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*"
              - Effect: Allow
                Action: "ec2:CreateTags"
                Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
                Condition: { StringEquals: { "ec2:CreateAction": RunInstances } }
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
                Condition: { StringEquals: { "aws:ResourceTag/ray-cluster-name": !Ref "AWS::StackName" } }
              - Effect: Allow
                Action: "iam:PassRole"
                Resource: !GetAtt WorkerRole.Arn
                Condition: { StringEquals: { "iam:PassedToService": ec2.amazonaws.com } }
              # An account's first spot request creates this role.
              - Effect: Allow
                Action: "iam:CreateServiceLinkedRole"
                Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*"
                Condition: { StringEquals: { "iam:AWSServiceName": spot.amazonaws.com } }

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: { Roles: [!Ref HeadRole] }

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: { Roles: [!Ref WorkerRole] }

  PushRole:
    Type: AWS::IAM::Role
    Condition: HasRepository
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: "sts:AssumeRoleWithWebIdentity"
            Principal:
              Federated: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/token.actions.githubusercontent.com"
            Condition:
              StringEquals:
                "token.actions.githubusercontent.com:aud": sts.amazonaws.com
              StringLike:
                # Newer repositories have ids in their subject. No name holds an @, so a * cannot lengthen one.
                "token.actions.githubusercontent.com:sub":
                  - !Sub "repo:${GitHubRepository}:ref:refs/heads/main"
                  - !Sub
                    - "repo:${WithOwnerId}@*:ref:refs/heads/main"
                    - WithOwnerId: !Join ["@*/", !Split ["/", !Ref GitHubRepository]]
      Policies:
        - PolicyName: push-images
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: "ecr:GetAuthorizationToken", Resource: "*" }
              - Effect: Allow
                Action:
                  - ecr:BatchCheckLayerAvailability
                  - ecr:BatchGetImage
                  - ecr:CompleteLayerUpload
                  - ecr:InitiateLayerUpload
                  - ecr:PutImage
                  - ecr:UploadLayerPart
                Resource: !GetAtt Registry.Arn

Outputs:
  Bucket: { Value: !Ref Bucket }
  Repository: { Value: !GetAtt Registry.RepositoryUri }
  LogGroup: { Value: !Ref LogGroup }
  SecurityGroup: { Value: !GetAtt SecurityGroup.GroupId }
  HeadProfile: { Value: !GetAtt HeadProfile.Arn }
  WorkerProfile: { Value: !GetAtt WorkerProfile.Arn }
  Image: { Value: !Ref Image }
  PushRole: { Condition: HasRepository, Value: !GetAtt PushRole.Arn }
