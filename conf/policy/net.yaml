name: net
