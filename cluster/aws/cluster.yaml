# For Ray's cluster launcher. `make cluster-up` fills in each ${Name} from the stack's outputs.
cluster_name: ${Stack}
auth_mode: token
max_workers: 24
upscaling_speed: 10
idle_timeout_minutes: 5

provider:
  type: aws
  region: ${Region}
  cache_stopped_nodes: false # a stopped node's disk would go on costing

auth:
  ssh_user: ubuntu

docker:
  image: ${Repository}:cpu
  container_name: ray
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_DEFAULT_REGION=${Region} --env RAY_AUTH_MODE=token --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_JOB_STOP_WAIT_TIME_S=120 # for the last checkpoint of a job that is stopped
    - --volume /tmp/ray:/tmp/ray # where the CloudWatch agent finds the logs

# Actors ask for the detente_ resources, and the autoscaler starts a type that has them. When EC2 has no capacity for
# one, provider.py asks for the types that differ from it only in InstanceType, so give those the same size.
head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0, detente_head: 1 }
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: { Arn: "${HeadProfile}" }
      <<: &node
        ImageId: ${Image}
        SecurityGroupIds: ["${SecurityGroup}"]
        MetadataOptions: { HttpTokens: required }
        BlockDeviceMappings:
          - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 150, VolumeType: gp3, Encrypted: true } }

  rollout-c6a:
    <<: &rollout
      max_workers: 16
      resources: { detente_rollout: 8 }
    node_config:
      InstanceType: c6a.2xlarge
      <<: &spot
        <<: *node
        IamInstanceProfile: { Arn: "${WorkerProfile}" }
        InstanceMarketOptions: { MarketType: spot }
  rollout-c6i: { <<: *rollout, node_config: { <<: *spot, InstanceType: c6i.2xlarge } }
  rollout-c7i: { <<: *rollout, node_config: { <<: *spot, InstanceType: c7i.2xlarge } }

  replica-g5:
    <<: &replica
      max_workers: 4
      resources: { detente_replica: 1 }
      docker: &gpu { worker_image: "${Repository}:gpu" }
    node_config: { <<: *spot, InstanceType: g5.2xlarge }
  replica-g6: { <<: *replica, node_config: { <<: *spot, InstanceType: g6.2xlarge } }

  learner-g5:
    <<: &learner
      max_workers: 4
      resources: { detente_learner: 1 }
      docker: *gpu
    node_config: { <<: *spot, InstanceType: g5.2xlarge }
  learner-g6: { <<: *learner, node_config: { <<: *spot, InstanceType: g6.2xlarge } }

file_mounts:
  /monitoring: ${Monitoring}

initialization_commands:
  - aws ecr get-login-password --region ${Region} | docker login --username AWS --password-stdin ${Registry}

# The image has everything. Left out, these would install Ray's nightly build.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
