package rest

// StaleHeader is on the answers of a replica that cannot reach its database. They may lack what others have written since.
const StaleHeader = "Kds-Stale"
