aws-trail-stopped:
  matching: {eventName: StopLogging}
  non_matching: {eventName: StartLogging}
aws-trail-narrowed:
  matching:
    eventName: PutEventSelectors
    requestParameters:
      eventSelectors:
        - {includeManagementEvents: false}
  non_matching:
    eventName: UpdateTrail
    requestParameters: {isMultiRegionTrail: true}
aws-monitoring-disabled:
  matching:
    eventName: UpdateDetector
    requestParameters: {enable: false}
  non_matching: {eventName: DeleteDetector, errorCode: AccessDenied}
aws-retention-weakened:
  matching:
    eventName: PutBucketVersioning
    requestParameters:
      VersioningConfiguration: {Status: Suspended}
  non_matching:
    eventName: PutBucketVersioning
    requestParameters:
      VersioningConfiguration: {Status: Enabled}
aws-mfa-removed:
  matching: {eventName: DeactivateMFADevice}
  non_matching: {eventName: EnableMFADevice}
aws-administrator-policy-granted:
  matching:
    eventName: AttachUserPolicy
    requestParameters:
      userName: bob
      policyArn: arn:aws:iam::aws:policy/AdministratorAccess
  non_matching:
    eventName: AttachUserPolicy
    requestParameters:
      userName: bob
      policyArn: arn:aws:iam::aws:policy/ReadOnlyAccess
aws-credential-created:
  matching:
    eventName: CreateAccessKey
    requestParameters: {userName: bob}
  non_matching:
    eventName: CreateAccessKey
    requestParameters: {userName: '{user}'}
aws-root-key-created:
  matching:
    eventName: CreateAccessKey
    userIdentity: {type: Root}
  non_matching: {eventName: CreateAccessKey}
aws-trust-changed:
  matching: {eventName: CreateSAMLProvider}
  non_matching: {eventName: GetSAMLProvider}
aws-public-access-unblocked:
  matching: {eventName: DeleteBucketPublicAccessBlock}
  non_matching:
    eventName: PutBucketPublicAccessBlock
    requestParameters:
      PublicAccessBlockConfiguration: {BlockPublicPolicy: true}
aws-data-exported:
  matching: {eventName: PutBucketReplication}
  non_matching: {eventName: GetBucketReplication}
aws-accounts-deleted:
  matching:
    eventName: DeleteUser
    requestParameters: {userName: 'u{index}'}
  non_matching:
    eventName: GetUser
    requestParameters: {userName: 'u{index}'}
  count: 10
aws-accounts-created:
  matching:
    eventName: CreateUser
    requestParameters: {userName: 'u{index}'}
  non_matching:
    eventName: GetUser
    requestParameters: {userName: 'u{index}'}
  count: 10
aws-resources-destroyed:
  matching: {eventName: DeleteBucket}
  non_matching: {eventName: ListBuckets}
  count: 20
aws-resource-made-public:
  matching:
    eventName: ModifySnapshotAttribute
    eventSource: ec2.amazonaws.com
    requestParameters:
      snapshotId: snap-1
      createVolumePermission:
        add:
          items:
            - {group: all}
  non_matching:
    eventName: ModifySnapshotAttribute
    eventSource: ec2.amazonaws.com
    requestParameters:
      snapshotId: snap-1
      createVolumePermission:
        remove:
          items:
            - {group: all}
aws-resource-shared:
  matching:
    eventName: ModifyDBSnapshotAttribute
    eventSource: rds.amazonaws.com
    requestParameters:
      dBSnapshotIdentifier: db
      valuesToAdd: ['999988887777']
  non_matching:
    eventName: ModifyDBSnapshotAttribute
    eventSource: rds.amazonaws.com
    requestParameters:
      dBSnapshotIdentifier: db
      valuesToRemove: ['999988887777']
