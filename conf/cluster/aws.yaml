groups: true
gpus: true
spot_notice_url: http://169.254.169.254
prices: { head: 0, rollout: 0, replica: 0, learner: 0 }
