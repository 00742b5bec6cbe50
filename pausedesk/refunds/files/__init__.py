"""Read payments and refund requests from CSV files and spreadsheets: bytes in, records and row errors out."""
