output "sink" {
  value = "none"
}
