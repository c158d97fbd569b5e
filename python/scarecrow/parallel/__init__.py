"""Training many jobs in one call, on this machine or on a cluster."""

from scarecrow.parallel.executor import train_many as train_many
from scarecrow.parallel.jobs import Job as Job
from scarecrow.parallel.local_sgd import train_distributed as train_distributed
