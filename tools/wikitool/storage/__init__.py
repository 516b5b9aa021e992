"""The workspace, file scans, transactions, snapshots, the state store and the page cache."""
