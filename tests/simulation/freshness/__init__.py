"""One host whose sources pass data on: new data, old inputs, deadlines and their alerts."""
