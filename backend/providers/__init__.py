"""Model servers: their records, and the protocols that they speak."""
