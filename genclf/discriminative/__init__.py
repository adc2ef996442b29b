"""Train and apply the layers of logistic regression and the MLP."""
