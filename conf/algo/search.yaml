# Pick it to train a `shared` net on the results of its own search.
name: search
learning_rate: 6e-3
final_learning_rate: 0.05
entropy: 0.02
final_entropy: 1
minibatch: 256
micro_batch: 256
