# Pick it on the cluster that `make cluster-up` starts.
groups: true
gpus: true
spot_notice_url: http://169.254.169.254
# Assumed, for the instance types in cluster/aws/cluster.yaml. Spot prices vary by region and by day: set your own.
prices: { head: 0.19, rollout: 0.16, replica: 0.55, learner: 0.55 }
