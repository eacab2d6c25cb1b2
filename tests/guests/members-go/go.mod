module members-go

go 1.24

//wasmill:op aggregate

require wasmill v0.0.0

replace wasmill => ../../../guest-sdk/go
