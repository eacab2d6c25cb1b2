module probe-go

go 1.24

//wasmill:op process

require wasmill v0.0.0

replace wasmill => ../../../guest-sdk/go
